apiVersion: v2
name: cordon
description: A Cordon node that places its sandboxes in pods of this cluster
type: application
version: 0.1.0
kubeVersion: ">=1.33.0-0"
