FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin uptake && strip -o /uptake target/release/uptake

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 uptake && install -d -o uptake -m 700 /data
COPY --from=build /uptake /usr/local/bin/uptake
USER 10001
ENV UPTAKE_DATA=/data
VOLUME /data
EXPOSE 4317 4318 8080
ENTRYPOINT ["uptake"]
CMD ["serve", "--require-auth", "--otlp-grpc=0.0.0.0:4317", "--otlp-http=0.0.0.0:4318", "--web=0.0.0.0:8080"]
