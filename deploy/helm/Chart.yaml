apiVersion: v2
name: toolq
description: Runs a language model's tool calls durably, beside your PostgreSQL and Redis.
version: 0.3.0
kubeVersion: ">=1.27.0-0"
