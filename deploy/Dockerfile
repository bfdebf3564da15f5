ARG BASE=python:3.11-slim-bookworm

# This stage needs a network. A change of the source leaves it cached.
FROM ${BASE} AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN python3 -c 'import tomllib; \
project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
extras = project["optional-dependencies"]; \
print(*project["dependencies"], *extras["onnx"], *extras["console"], sep="\n")' \
        > requirements.txt \
    && python3 -m venv /opt/fogward \
    && /opt/fogward/bin/pip install -q -c constraints.txt -r requirements.txt \
    && python3 -m pip install -q -c constraints.txt hatchling

FROM dependencies AS installed
COPY . .
RUN python3 -m hatchling build -t wheel \
    && /opt/fogward/bin/pip install -q --no-index dist/*.whl \
    && chmod -R u=rwX,go=rX deploy

FROM ${BASE}
# `nftables` for an agent that guards its host. Left empty, this stage needs no network.
ARG PACKAGES=
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update -qq \
        && apt-get install -y -qq --no-install-recommends $PACKAGES \
        && rm -r /var/lib/apt/lists/*; \
    fi
RUN groupadd --gid 10001 fogward \
    && useradd --uid 10001 --gid fogward --no-log-init --home-dir /var/lib/fogward \
        --shell /usr/sbin/nologin fogward \
    && install -d -o fogward -g fogward -m 700 /var/lib/fogward
COPY --from=installed /opt/fogward /opt/fogward
COPY --from=installed /source/deploy /opt/deploy
ENV PATH=/opt/fogward/bin:$PATH FOGWARD_STATE_DIR=/var/lib/fogward
USER 10001:10001
ENTRYPOINT ["fogward"]
CMD ["--help"]
