FROM python:3.13-slim AS build
RUN python -m venv /opt/toolq
COPY . /src
RUN /opt/toolq/bin/pip install --no-cache-dir --constraint /src/constraints.txt '/src[models]'

FROM python:3.13-slim
COPY --from=build /opt/toolq /opt/toolq
RUN useradd --uid 10001 --create-home toolq
ENV PATH=/opt/toolq/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/toolq
EXPOSE 8000 5555
CMD ["toolq", "orchestrator", "--host", "0.0.0.0"]
