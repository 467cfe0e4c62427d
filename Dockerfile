# One image for every service of docker-compose.yaml.
FROM python:3.11.13-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/tasa
COPY requirements.txt .
# The default build of PyTorch brings several GB of CUDA libraries. For a GPU, pass the index of a CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --no-deps --constraint requirements.txt --index-url "$TORCH_INDEX" torch
COPY . .
RUN pip install --no-cache-dir --constraint requirements.txt ".[airflow,compose,postgres]" xgboost==3.2.0 \
    && rm -rf build tasa tasa.egg-info

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 50000 --create-home tasa \
    && install --directory --owner tasa /var/lib/tasa/home /var/lib/tasa/airflow /var/lib/tasa/mlflow
USER 50000
WORKDIR /home/tasa
ENV TASA_HOME=/var/lib/tasa/home
CMD ["tasa", "--help"]
