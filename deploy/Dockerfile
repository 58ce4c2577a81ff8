# From the repository's root:
#   docker build -f deploy/Dockerfile -t reprise .
#   docker build -f deploy/Dockerfile -t orders --build-arg PACKAGE=./examples/orders .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
# The image's Go may be a patch release behind go.mod.
ENV GOTOOLCHAIN=auto CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG PACKAGE=./cmd/reprise
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOOS="$TARGETOS" GOARCH="$TARGETARCH" go build -trimpath -ldflags='-s -w' -o /reprise "$PACKAGE"

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /reprise /reprise
# A number, so that Kubernetes can verify that it is not root.
USER 65532:65532
# Probes and scrapes come from outside the container.
ENV REPRISE_HTTP_ADDR=:9464
EXPOSE 9464
ENTRYPOINT ["/reprise"]
CMD ["run"]
