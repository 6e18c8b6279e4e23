# From the top of the checkout: docker build -f deploy/Dockerfile -t cordon .
FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN ./run package

FROM debian:12-slim
# Left to itself, apt would add all that the package's recommendations recommend in turn.
RUN --mount=from=build,source=/src,target=/src,rw \
    bash -c 'source /src/scripts/setup.sh \
        && install_packages /src/build/cordon_*.deb curl \
        && install_available_packages "${SANDBOX_PACKAGES[@]}"' \
    && rm -r /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/cordon

USER 10001:10001
ENV CORDON_LISTEN=0.0.0.0:8787 CORDON_DATA_DIR=/var/lib/cordon
VOLUME /var/lib/cordon
EXPOSE 8787
HEALTHCHECK CMD ["curl", "-fsS", "http://127.0.0.1:8787/health"]
ENTRYPOINT ["cordon"]
CMD ["serve"]
