limits: {cpu: 1500m, memory: 4Gi, pids: 512, tmp: 64 MiB, wall_time: 2h}
