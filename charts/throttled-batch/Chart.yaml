apiVersion: v2
name: throttled-batch
description: Large changes to live MySQL, MariaDB and PostgreSQL tables, under a budget
type: application
version: 0.1.0
appVersion: 0.1.0
# Pod failure policies and admission policies are stable from here on.
kubeVersion: ">=1.31.0-0"
