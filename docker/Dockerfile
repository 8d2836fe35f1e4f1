# From the repository's root: docker build --file docker/Dockerfile --tag askwise .
FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/askwise
# With `embeddings` in place of `onnx`, it runs any sentence-transformers model, and is over 5 GB larger.
RUN python -m pip --python /opt/askwise/bin/python install --no-cache-dir --constraint constraints.txt \
    ".[aws,llm,onnx,parquet,schema-registry]"

FROM python:3.11-slim
COPY --from=build /opt/askwise /opt/askwise
# Snapshots go to the working directory, and a new volume there takes on its owner.
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/askwise askwise \
    && install --directory --owner askwise /var/lib/askwise
WORKDIR /var/lib/askwise
USER 10001
ENV PATH=/opt/askwise/bin:$PATH
ENV ASKWISE_HTTP=0.0.0.0:8000
# BLAS would start a thread for each of the host's cores, whatever the container may use.
ENV OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
EXPOSE 8000
ENTRYPOINT ["askwise"]
CMD ["serve"]
