services:
  main:
    build:
      context: ${CONTEXT_DIR}
      args:
        SERVER: nginx-light
    image: ${MAIN_IMAGE_NAME}
    working_dir: /var/www/html
    environment:
      - GREETING=${UNSET_GREETING:-hello}
    volumes:
      - ${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}
    deploy:
      resources:
        limits:
          memory: ${MEMORY}
    healthcheck:
      test: ["CMD", "bash", "-c", ": < /dev/tcp/127.0.0.1/80"]
