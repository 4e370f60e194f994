---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: colocationnodes.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: ColocationNode
    listKind: ColocationNodeList
    plural: colocationnodes
    singular: colocationnode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .status.admission.state
      name: State
      type: string
    - jsonPath: .status.admission.capacity.cpu
      name: CPU
      type: string
    - jsonPath: .status.admission.capacity.memory
      name: Memory
      type: string
    - jsonPath: .status.agent.step
      name: Step
      type: string
    - jsonPath: .status.agent.time
      name: Reported
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ColocationNode is where the controller and one node's agent meet, so that the
          agent needs no right to any Node. It has its node's name. Users only read it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ColocationNodeSpec is what the controller tells an agent.
            properties:
              allocatable:
                description: Allocatable is what the node really has.
                properties:
                  cpu:
                    allOf:
                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                    anyOf:
                    - type: integer
                    - type: string
                    x-kubernetes-int-or-string: true
                  memory:
                    allOf:
                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                    anyOf:
                    - type: integer
                    - type: string
                    x-kubernetes-int-or-string: true
                type: object
              coolDown:
                default: 1m
                description: CoolDown is how long admission stays stopped once pressure
                  has ended.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s
                  rule: duration(self) >= duration('1s')
              cpu:
                default: {}
                description: CPUSettings are a pool's settings for CPU.
                properties:
                  admitBelowPercent:
                    default: 60
                    description: AdmitBelowPercent is the online use under which capacity
                      grows at full speed, and under which a hot node is cool again.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  evictAbovePercent:
                    default: 80
                    description: 'EvictAbovePercent is the online use over which the
                      node is hot: it is tainted, and its batch is moved away.'
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  evictAfter:
                    default: 2m
                    description: EvictAfter is how long pressure must last for each
                      eviction.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 5s
                      rule: duration(self) >= duration('5s')
                  growthPercent:
                    default: 5
                    description: GrowthPercent is the most that capacity grows in
                      one period.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  period:
                    default: 30s
                    description: Period is the time between two steps of growth, and
                      between two rounds of evictions from a hot node.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                  pressurePercent:
                    default: 25
                    description: PressurePercent is the share of time that an online
                      pod may wait for CPU before the agent acts against batch.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  targetPercent:
                    default: 90
                    description: TargetPercent is what the online peak and batch's
                      requests may add up to.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  window:
                    default: 1h
                    description: Window is the time that the mean is taken over.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                type: object
                x-kubernetes-validations:
                - message: admitBelowPercent must be under evictAbovePercent
                  rule: '!has(self.admitBelowPercent) || self.admitBelowPercent <
                    self.evictAbovePercent'
              hotNodes:
                description: HotNodes says when a node is hot, by the mean of its
                  online use over Window.
                properties:
                  cpu:
                    default: {}
                    description: HeatBand is in percent of real allocatable.
                    properties:
                      coolBelowPercent:
                        default: 75
                        description: CoolBelowPercent is the use under which it is
                          cool again. Moves aim for it on both nodes.
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      hotAbovePercent:
                        default: 85
                        description: HotAbovePercent is the use over which a node
                          is tainted.
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                    type: object
                  memory:
                    default: {}
                    description: HeatBand is in percent of real allocatable.
                    properties:
                      coolBelowPercent:
                        default: 75
                        description: CoolBelowPercent is the use under which it is
                          cool again. Moves aim for it on both nodes.
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      hotAbovePercent:
                        default: 85
                        description: HotAbovePercent is the use over which a node
                          is tainted.
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                    type: object
                  moves:
                    description: Moves, if present, lets online pods be evicted from
                      a node that stays hot.
                    properties:
                      after:
                        default: 10m
                        description: After is how long a node must have been hot.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of at least 1s
                          rule: duration(self) >= duration('1s')
                      perHour:
                        default: 5
                        description: PerHour is the most pods that the pool moves
                          in any hour.
                        format: int32
                        maximum: 50
                        minimum: 1
                        type: integer
                    type: object
                  window:
                    default: 5m
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration between 1s and 1h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('1h')
                type: object
                x-kubernetes-validations:
                - message: cpu.coolBelowPercent must be under hotAbovePercent
                  rule: '!has(self.cpu) || !has(self.cpu.coolBelowPercent) || self.cpu.coolBelowPercent
                    < self.cpu.hotAbovePercent'
                - message: memory.coolBelowPercent must be under hotAbovePercent
                  rule: '!has(self.memory) || !has(self.memory.coolBelowPercent) ||
                    self.memory.coolBelowPercent < self.memory.hotAbovePercent'
              memory:
                default: {}
                description: MemorySettings are a pool's settings for memory.
                properties:
                  admitBelowPercent:
                    default: 60
                    description: AdmitBelowPercent is the online use under which capacity
                      grows at full speed, and under which a hot node is cool again.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  capPercent:
                    default: 90
                    description: CapPercent is what the online peak and batch's use
                      may add up to. The kernel enforces it.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  emergencyPercent:
                    default: 95
                    description: EmergencyPercent is the node's use at which batch
                      is killed at once.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  evictAbovePercent:
                    default: 80
                    description: 'EvictAbovePercent is the online use over which the
                      node is hot: it is tainted, and its batch is moved away.'
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  evictAfter:
                    default: 15s
                    description: EvictAfter is how long pressure must last for each
                      eviction.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 5s
                      rule: duration(self) >= duration('5s')
                  growthPercent:
                    default: 5
                    description: GrowthPercent is the most that capacity grows in
                      one period.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  period:
                    default: 30s
                    description: Period is the time between two steps of growth, and
                      between two rounds of evictions from a hot node.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                  pressurePercent:
                    default: 10
                    description: PressurePercent is the share of time that an online
                      pod may wait for memory before the agent acts against batch.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  targetPercent:
                    default: 80
                    description: TargetPercent is what the online peak and batch's
                      requests may add up to.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  window:
                    default: 1h
                    description: Window is the time that the mean is taken over.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                type: object
                x-kubernetes-validations:
                - message: admitBelowPercent must be under evictAbovePercent
                  rule: '!has(self.admitBelowPercent) || self.admitBelowPercent <
                    self.evictAbovePercent'
                - message: targetPercent must not be over capPercent
                  rule: '!has(self.capPercent) || self.targetPercent <= self.capPercent'
                - message: capPercent must be under emergencyPercent
                  rule: '!has(self.capPercent) || self.capPercent < self.emergencyPercent'
              mode:
                default: Observe
                description: Mode is Observe, Enforce or Evacuate.
                enum:
                - Observe
                - Enforce
                - Evacuate
                type: string
              onlinePool:
                description: OnlinePool is absent if none selects the node, and so
                  is HotNodes, which is that pool's.
                type: string
              pool:
                description: Pool is absent if no pool selects the node.
                type: string
              prediction:
                default: {}
                description: |-
                  Prediction says how the online peak is predicted. It is the larger of the sum
                  of each pod's percentile, and the node's mean plus some standard deviations.
                properties:
                  deviations:
                    default: 3
                    description: Deviations is the number of standard deviations that
                      are added to the node's mean.
                    format: int32
                    maximum: 10
                    minimum: 1
                    type: integer
                  history:
                    default: 10h
                    description: History is how far back the prediction looks.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                  percentile:
                    default: 95
                    description: Percentile is taken of each pod's use.
                    format: int32
                    maximum: 100
                    minimum: 50
                    type: integer
                  warmUp:
                    default: 10m
                    description: WarmUp is how long a new online pod counts at its
                      request, and how long a node is watched before it admits batch.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                type: object
                x-kubernetes-validations:
                - message: warmUp must not be longer than history
                  rule: '!has(self.warmUp) || duration(self.warmUp) <= duration(self.history)'
              softLimit:
                description: SoftLimit, if present, sets memory.high on Burstable
                  pods.
                properties:
                  percentOfRequest:
                    default: 150
                    description: PercentOfRequest is the soft limit, as a percentage
                      of the pod's memory request.
                    format: int32
                    maximum: 1000
                    minimum: 100
                    type: integer
                type: object
            required:
            - allocatable
            type: object
          status:
            description: ColocationNodeStatus has one part for each writer.
            properties:
              admission:
                description: Admission is the controller's decision for a node. In
                  Observe mode it shows what Enforce mode would do.
                properties:
                  allocated:
                    description: Allocated is what the node's batch pods request.
                    properties:
                      cpu:
                        allOf:
                        - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      memory:
                        allOf:
                        - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                    type: object
                  batchPods:
                    description: BatchPods counts them.
                    format: int32
                    type: integer
                  capacity:
                    description: Capacity is what the node offers to batch. It is
                      never under Allocated.
                    properties:
                      cpu:
                        allOf:
                        - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      memory:
                        allOf:
                        - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                    type: object
                  cpu:
                    description: CPU is what the next decision needs to know of this
                      one.
                    properties:
                      grew:
                        description: Grew is when capacity last grew.
                        format: date-time
                        type: string
                      hot:
                        description: Hot is set over the upper threshold, and cleared
                          under the lower one.
                        type: boolean
                    type: object
                  evicted:
                    description: Evicted is the time of the last round of evictions.
                    format: date-time
                    type: string
                  evictions:
                    description: Evictions has the time of each of the last few that
                      a hot node called for.
                    items:
                      format: date-time
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  memory:
                    description: Memory is the same for memory.
                    properties:
                      grew:
                        description: Grew is when capacity last grew.
                        format: date-time
                        type: string
                      hot:
                        description: Hot is set over the upper threshold, and cleared
                          under the lower one.
                        type: boolean
                    type: object
                  message:
                    description: Message gives the reason, with the figures of when
                      the decision last changed.
                    type: string
                  state:
                    description: AdmissionState says whether a node takes batch, or
                      why not.
                    type: string
                required:
                - allocated
                - batchPods
                - capacity
                - message
                - state
                type: object
              agent:
                description: AgentReport is what an agent measured and did.
                properties:
                  batch:
                    description: Batch is what batch pods use now.
                    properties:
                      cpu:
                        allOf:
                        - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      memory:
                        allOf:
                        - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                    type: object
                  bystanders:
                    description: Bystanders are the first few BestEffort pods that
                      are not batch. They share MemoryCap with it.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  cause:
                    description: Cause says what led to Step.
                    type: string
                  enforcing:
                    description: Enforcing is true from before the agent's first change
                      to a cgroup until it has undone them all.
                    type: boolean
                  evict:
                    description: Evict lists the batch pods that the agent asks the
                      controller to evict.
                    items:
                      description: EvictionRequest asks for one attempt to evict a
                        batch pod. The controller ignores it unless that pod is on
                        the agent's node.
                      properties:
                        cause:
                          description: Cause is cpu-pressure, memory-pressure or memory-emergency.
                          type: string
                        message:
                          type: string
                        time:
                          description: Time is when the agent asked. A later time
                            asks for another attempt.
                          format: date-time
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - cause
                      - message
                      - time
                      - uid
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  evictions:
                    description: Evictions has the times at which the agent evicted
                      or killed its last few batch pods.
                    items:
                      format: date-time
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  kernel:
                    description: Kernel says what a node can do.
                    properties:
                      cgroupDriver:
                        description: CgroupDriver is systemd or cgroupfs. It is absent
                          without cgroup v2.
                        type: string
                      idle:
                        description: Idle is true if a whole cgroup can yield the
                          CPU (cpu.idle).
                        type: boolean
                      kill:
                        description: Kill is true if a cgroup can be killed in one
                          step (cgroup.kill).
                        type: boolean
                      pressure:
                        description: Pressure is true if cgroups report stalls (PSI).
                        type: boolean
                      reclaim:
                        description: Reclaim is true if a cgroup can be made to drop
                          its cache (memory.reclaim).
                        type: boolean
                      release:
                        description: Release is as uname gives it.
                        type: string
                      systemd:
                        description: Systemd is true if the agent can reach systemd,
                          which soft limits need.
                        type: boolean
                    required:
                    - idle
                    - kill
                    - pressure
                    - reclaim
                    - systemd
                    type: object
                  memoryCap:
                    allOf:
                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                    anyOf:
                    - type: integer
                    - type: string
                    description: MemoryCap is the cap on the BestEffort tier; in Observe
                      mode, what it would be.
                    x-kubernetes-int-or-string: true
                  online:
                    description: 'OnlineUse is the use of everything on a node but
                      batch: online pods and the system.'
                    properties:
                      highestMemory:
                        allOf:
                        - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                        anyOf:
                        - type: integer
                        - type: string
                        description: HighestMemory is the most memory that has been
                          in use.
                        x-kubernetes-int-or-string: true
                      mean:
                        description: Mean is taken over each resource's window.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                        type: object
                      new:
                        description: |-
                          New is the part of Peak that new pods use within their requests. The
                          controller puts their whole requests in its place.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                        type: object
                      p99:
                        description: P99 is taken of the whole over the history.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                        type: object
                      peak:
                        description: Peak is predicted from the history.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                        type: object
                      pods:
                        description: Pods has the online pods that use the most, while
                          the node is not cool and its pool allows moves.
                        items:
                          description: PodUse is a pod's mean over the window for
                            hot nodes.
                          properties:
                            name:
                              type: string
                            namespace:
                              type: string
                            use:
                              description: |
                                Resources is an amount of CPU and of memory. Either may be absent.
                              properties:
                                cpu:
                                  allOf:
                                  - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  x-kubernetes-int-or-string: true
                                memory:
                                  allOf:
                                  - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  x-kubernetes-int-or-string: true
                              type: object
                          required:
                          - name
                          - namespace
                          - use
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      podsP99:
                        description: PodsP99 is the sum of each online pod's P99.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                        type: object
                      recent:
                        description: Recent is the mean over the window for hot nodes.
                          It is absent until the history is that long.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                        type: object
                      since:
                        description: Since is when the history begins.
                        format: date-time
                        type: string
                    required:
                    - mean
                    - new
                    - peak
                    - since
                    type: object
                  pinsCPUs:
                    description: PinsCPUs is whether containers are given cpusets,
                      as under the kubelet's static CPU manager. It is absent if unknown.
                    type: boolean
                  problem:
                    description: Problem says why the agent cannot guard the node.
                      No batch is admitted meanwhile.
                    type: string
                  softLimitProblem:
                    description: SoftLimitProblem says why soft limits were asked
                      for and are not set.
                    type: string
                  softLimited:
                    description: SoftLimited counts the pods under a soft limit; in
                      Observe mode, those that would be.
                    format: int32
                    type: integer
                  step:
                    description: Step is how far the answer to pressure has gone.
                    type: string
                  time:
                    description: Time is when the node was last measured, by its own
                      clock.
                    format: date-time
                    type: string
                required:
                - kernel
                - time
                type: object
              heat:
                description: Heat is the controller's too. It is present while a node
                  of an OnlinePool is hot.
                properties:
                  cpu:
                    type: boolean
                  memory:
                    type: boolean
                  message:
                    description: Message has the figures of when that last changed.
                    type: string
                  since:
                    format: date-time
                    type: string
                required:
                - message
                - since
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
