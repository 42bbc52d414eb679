FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X github.com/ssdbjet/ssdbjet/daemon.version=${VERSION}" -o /ssdbjet ./cmd/ssdbjet \
    && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /ssdbjet /ssdbjet
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
ENV SSDBJET_DIR=/data SSDBJET_LISTEN=0.0.0.0:8888
VOLUME /data
EXPOSE 8888
ENTRYPOINT ["/ssdbjet"]
CMD ["serve"]
