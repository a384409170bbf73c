FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/foldry && /opt/foldry/bin/pip install --no-cache-dir /source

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
# Foldry has no access control: publish the port on loopback, with -p 127.0.0.1:8000:8000.
CMD ["serve", "--host", "0.0.0.0"]
