# From the repository's root: docker build --file deploy/Dockerfile --tag codemode .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY codemode_platform codemode_platform
COPY sandbox sandbox
COPY tenants tenants
RUN python -m venv /opt/codemode \
    && /opt/codemode/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
# The workers' jail needs libseccomp.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libseccomp2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --no-create-home codemode \
    && install --directory --owner codemode --mode 700 /data
COPY --from=build /opt/codemode /opt/codemode
ENV PATH=/opt/codemode/bin:$PATH CODEMODE_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=4); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["codemode"]
CMD ["serve", "--host", "0.0.0.0"]
