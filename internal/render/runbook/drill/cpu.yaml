apiVersion: v1
kind: Pod
metadata:
  name: canary
  namespace: plimsoll-drill
  labels: {app: canary}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: app
      image: busybox:1.37
      resources:
        requests: {cpu: 500m, memory: 16Mi}
      command:
        - sh
        - -c
        - |
          while :; do :; done &
          # Both clocks count hundredths of a second.
          read_clocks() {
            read -r up _ </proc/uptime
            read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/$!/stat
            now=${up%.*}${up#*.} used=$((user + system))
          }
          read_clocks
          while sleep 5; do
            last=$now before=$used
            read_clocks
            echo "$((100 * (used - before) / (now - last)))% of a core"
          done
---
apiVersion: v1
kind: Pod
metadata:
  name: hog
  namespace: plimsoll-drill
spec:
  terminationGracePeriodSeconds: 1
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app: canary}
  containers:
    - name: app
      image: busybox:1.37
      resources:
        requests: {cpu: 10m, memory: 16Mi}
      command:
        - sh
        - -c
        - |
          sleep 20
          for _ in $(seq $((2 * $(nproc)))); do
            while :; do :; done &
          done
          echo loading
          wait
