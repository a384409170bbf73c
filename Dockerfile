FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/foldry && /opt/foldry/bin/pip install --no-cache-dir '/source[s3]'

FROM python:3.11-slim-bookworm
# Redis lets one container be the whole service. Tini reaps the processes of killed jobs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home foldry \
    && install --directory --owner foldry --group foldry /data
COPY --from=build /opt/foldry /opt/foldry
ENV PATH=/opt/foldry/bin:$PATH FOLDRY_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tini", "--", "foldry"]
# On this address, the server starts only with FOLDRY_API_KEYS.
CMD ["serve", "--host", "0.0.0.0"]
