# A worker for the cachebench pool. From the repository's root:
#   docker build -f deployments/Dockerfile -t cachebench .
#   docker run -e PREFECT_API_URL -e PREFECT_API_KEY -e OPENAI_API_KEY cachebench
FROM python:3.12-slim

ENV DO_NOT_TRACK=1 TIKTOKEN_CACHE_DIR=/opt/tiktoken
WORKDIR /opt/cachebench
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
COPY flows flows
COPY tasks tasks
RUN pip install --no-cache-dir -c constraints.txt ".[anthropic,mistral,ollama,dask,s3]" \
    && python -c "import tiktoken; tiktoken.get_encoding('o200k_base')" \
    && useradd --create-home worker

USER worker
WORKDIR /home/worker
CMD ["prefect", "worker", "start", "--pool", "cachebench", "--type", "process"]
