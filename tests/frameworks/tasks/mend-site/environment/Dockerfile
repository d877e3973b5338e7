FROM debian:bookworm-slim
ARG SERVER
RUN apt-get update && apt-get install -y "$SERVER"
COPY --chmod=755 start.sh /
ENTRYPOINT ["/start.sh"]
