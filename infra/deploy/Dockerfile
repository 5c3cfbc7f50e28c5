# From the repository's root: docker build -f infra/deploy/Dockerfile -t tocsin .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/tocsin \
    && /opt/tocsin/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[bedrock,remote-files]"

FROM python:3.11-slim
# OpenShift runs it under another id, which must still be able to enter the folder.
RUN useradd --uid 10001 --create-home tocsin && chmod 755 /home/tocsin
COPY --from=build /opt/tocsin /opt/tocsin
ENV PATH=/opt/tocsin/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TOCSIN_HOST=0.0.0.0
# By number, so that Kubernetes' runAsNonRoot can tell.
USER 10001
WORKDIR /home/tocsin
EXPOSE 8000
ENTRYPOINT ["tocsin"]
CMD ["api"]
