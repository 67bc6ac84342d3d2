FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -o /out/bin/anillo ./cmd/anillo \
    && ln -s anillo /out/bin/cqlsh \
    && packaging/notices ./cmd/anillo >/out/THIRD-PARTY-NOTICES \
    && mkdir /out/data /out/tmp

# With --target test: a stand-in for the cassandra image. Testcontainers and CMD-SHELL checks need a shell.
FROM busybox:1.37 AS test
COPY --from=build /out/bin/ /usr/bin/
COPY --from=build /src/packaging/test-entrypoint /usr/bin/
COPY --from=build /src/LICENSE /out/THIRD-PARTY-NOTICES /usr/share/doc/anillo/
USER 65532:65532
ENV ANILLO_LISTEN=0.0.0.0 ANILLO_INSECURE=true ANILLO_IN_MEMORY=true
EXPOSE 9042 8000 7080
HEALTHCHECK --interval=1s CMD ["anillo", "health"]
ENTRYPOINT ["test-entrypoint"]

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# The folder is copied, so that cqlsh stays a link.
COPY --from=build /out/bin/ /usr/bin/
COPY --from=build /src/LICENSE /out/THIRD-PARTY-NOTICES /usr/share/doc/anillo/
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build --chown=65532:65532 /out/tmp /tmp
USER 65532:65532
# A node that others can reach demands --auth, or --insecure for a test.
ENV ANILLO_LISTEN=0.0.0.0
WORKDIR /data
VOLUME /data
EXPOSE 9042 8000 7080 7070
HEALTHCHECK --interval=5s --start-period=5m CMD ["anillo", "health"]
ENTRYPOINT ["anillo", "serve"]
