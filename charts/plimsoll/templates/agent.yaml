apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plimsoll-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "plimsoll.labels" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "plimsoll.labels" "agent" | nindent 8 }}
    spec:
      serviceAccountName: plimsoll-agent
      # To set the scheduling policy of batch's threads.
      hostPID: true
      {{- include "plimsoll.placement" (list . .Values.agent) | nindent 6 }}
      containers:
        - name: agent
          {{- include "plimsoll.image" . | nindent 10 }}
          args:
            - agent
            - --node=$(NODE)
            - --cgroup-root=/host/cgroup
            - --systemd-socket=/host/systemd/private
            - --state-dir=/state
            - --idle-if-unsupported
            - --metrics-address=:9465
          ports:
            - {name: metrics, containerPort: 9465}
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # Its memory would otherwise grow with the node's cores.
            - {name: GOMAXPROCS, value: "2"}
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [KILL, SYS_NICE]}
            # The default profiles keep a container from the host's cgroups and processes.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup}
            - {name: systemd, mountPath: /host/systemd, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # The folder, since systemd makes a new socket when it is upgraded.
        - {name: systemd, hostPath: {path: /run/systemd, type: DirectoryOrCreate}}
        # It outlasts the container, and leaves nothing on the node.
        - {name: state, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
