apiVersion: v2
name: tocsin
description: A self-hosted incident investigator
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
