FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y jq
WORKDIR /app
