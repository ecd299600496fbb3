# In a clone: docker build -f deploy/Dockerfile -t tidewatch .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY crates crates
RUN cargo build --release --locked -p tidewatch-cli

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/tidewatch /usr/local/bin/
USER 10001:10001
ENTRYPOINT ["tidewatch"]
