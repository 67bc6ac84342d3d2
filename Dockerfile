FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -o /out/anillo ./cmd/anillo \
    && packaging/notices ./cmd/anillo >/out/THIRD-PARTY-NOTICES \
    && mkdir /out/data /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/anillo /usr/bin/anillo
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
