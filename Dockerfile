# BASE is any image with Python 3.11 or newer and its venv module.
ARG BASE=python:3.13-slim
FROM ${BASE}

# To build without a network, put wheels in wheels/ and pass "--no-index -f /build".
ARG PIP_OPTIONS=""
ENV PATH=/opt/beliefwire/bin:$PATH MPLCONFIGDIR=/tmp/matplotlib PYTHONUNBUFFERED=1

# Dependencies come first, so that a change to the source rebuilds only the last layers.
COPY pyproject.toml constraints.txt wheel[s] /build/
RUN python3 -m venv /opt/beliefwire \
    && python -c "import tomllib; print(*tomllib.load(open('/build/pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > /build/needs.txt \
    && pip install --no-cache-dir ${PIP_OPTIONS} -c /build/constraints.txt -r /build/needs.txt \
    && find /opt/beliefwire -type d -name tests -prune -exec rm -r {} + \
    && install -d -o 1000 /work /work/runs

COPY pyproject.toml README.md /source/
COPY src /source/src
COPY agent /source/agent
COPY coordinator /source/coordinator
COPY protocol /source/protocol
COPY scenarios /source/scenarios
RUN pip install --no-cache-dir --no-deps ${PIP_OPTIONS} /source

USER 1000:1000
WORKDIR /work
ENTRYPOINT ["beliefwire"]
