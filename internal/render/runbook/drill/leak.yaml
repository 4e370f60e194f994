apiVersion: v1
kind: Pod
metadata:
  name: leak
  namespace: plimsoll-drill
spec:
  restartPolicy: Never
  containers:
    - name: app
      image: busybox:1.37
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 128Mi}
      command:
        - sh
        - -c
        - |
          chunk=$(printf %8388608s x)
          for i in $(seq 1000); do
            eval "held$i=\$chunk"
            sleep 1
          done
