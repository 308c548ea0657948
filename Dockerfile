# The server. See docs/server.md.
FROM python:3.12-bookworm AS build
COPY . /source
RUN python -m venv /opt/embertide && /opt/embertide/bin/pip install --no-cache-dir '/source[serve]'

FROM python:3.12-slim-bookworm
COPY --from=build /opt/embertide /opt/embertide
ENV PATH=/opt/embertide/bin:$PATH
USER 65534:65534
EXPOSE 8000 8001
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/v2/health/ready')"]
ENTRYPOINT ["embertide", "serve", "/model", "--host", "0.0.0.0", "--grpc-port", "8001"]
