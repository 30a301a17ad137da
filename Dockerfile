# Untested: no image has been built from this file yet.
#
#   docker build -t binloupe .
#   docker run --rm -i --network none -v "$PWD:/samples:ro" -v binloupe:/data binloupe triage sample.exe

FROM python:3.13-slim AS build
# The extras flirt and hashes need C++. On ARM64, iced-x86 (Rust) and Keystone (CMake) have no wheels either.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ \
    $([ "$(dpkg --print-architecture)" = amd64 ] || echo cargo cmake make)
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/binloupe \
    && /opt/binloupe/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[all]'

FROM python:3.13-slim
COPY --from=build /opt/binloupe /opt/binloupe
RUN useradd --uid 1000 --create-home analyst && install --directory --owner analyst /data
USER analyst
ENV BINLOUPE_HOME=/data
WORKDIR /samples
ENTRYPOINT ["/opt/binloupe/bin/binloupe"]
CMD ["serve", "--allow", "/samples"]
