# Build from the repository's root: docker build -f examples/shortener/Dockerfile .
FROM golang:1.26 AS build
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/shortener ./examples/shortener \
    && packaging/notices ./examples/shortener >/out/THIRD-PARTY-NOTICES \
    && mkdir /out/data

FROM scratch
COPY --from=build /out/shortener /shortener
COPY --from=build /src/LICENSE /out/THIRD-PARTY-NOTICES /usr/share/doc/shortener/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV LISTEN=0.0.0.0 DATA_DIR=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/shortener"]
