apiVersion: v2
name: drover
description: Manages the whole life of Kubernetes nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.32.0-0'
keywords: [nodes, autoscaling, updates, repair]
