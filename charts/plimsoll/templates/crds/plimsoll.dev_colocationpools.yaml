---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: colocationpools.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: ColocationPool
    listKind: ColocationPoolList
    plural: colocationpools
    singular: colocationpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.open
      name: Open
      type: integer
    - jsonPath: .status.capacity.cpu
      name: CPU
      type: string
    - jsonPath: .status.capacity.memory
      name: Memory
      type: string
    - jsonPath: .status.batchPods
      name: Batch
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ColocationPool selects nodes on which batch pods may use the CPU and memory that the other pods leave unused. Those other
          pods are called online, and online use is the use of everything on a node but batch.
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
            description: ColocationPoolSpec says which nodes are in a pool, and how
              they are run.
            properties:
              coolDown:
                default: 1m
                description: CoolDown is how long a node takes no new batch pods after
                  a shortage of CPU or memory has ended.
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
                    description: |-
                      AdmitBelowPercent is the online use under which a node's capacity for batch grows at full speed, and under which a
                      hot node is cool again.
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
                    description: EvictAfter is how long a shortage must last before
                      batch is evicted, and the least time between two such evictions.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 5s
                      rule: duration(self) >= duration('5s')
                  growthPercent:
                    default: 5
                    description: GrowthPercent is the most that a node's capacity
                      for batch grows in one period.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  period:
                    default: 30s
                    description: Period is the time between two increases of batch
                      capacity, and between two rounds of evictions from a hot node.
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
                    description: TargetPercent is what the predicted peak of online
                      use and batch's requests may add up to.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  window:
                    default: 1h
                    description: Window is the time over which online use is averaged
                      for those two thresholds.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                type: object
                x-kubernetes-validations:
                - message: admitBelowPercent must be under evictAbovePercent
                  rule: '!has(self.admitBelowPercent) || self.admitBelowPercent <
                    self.evictAbovePercent'
              maxWait:
                default: 10m
                description: MaxWait is how long a batch pod may wait for a node before
                  it is reported.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s
                  rule: duration(self) >= duration('1s')
              memory:
                default: {}
                description: MemorySettings are a pool's settings for memory.
                properties:
                  admitBelowPercent:
                    default: 60
                    description: |-
                      AdmitBelowPercent is the online use under which a node's capacity for batch grows at full speed, and under which a
                      hot node is cool again.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  capPercent:
                    default: 90
                    description: |-
                      CapPercent is what the predicted peak of online use and batch's use may add up to. The kernel enforces it, as a
                      memory limit on all BestEffort pods together.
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
                    description: EvictAfter is how long a shortage must last before
                      batch is evicted, and the least time between two such evictions.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 5s
                      rule: duration(self) >= duration('5s')
                  growthPercent:
                    default: 5
                    description: GrowthPercent is the most that a node's capacity
                      for batch grows in one period.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  period:
                    default: 30s
                    description: Period is the time between two increases of batch
                      capacity, and between two rounds of evictions from a hot node.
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
                    description: TargetPercent is what the predicted peak of online
                      use and batch's requests may add up to.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  window:
                    default: 1h
                    description: Window is the time over which online use is averaged
                      for those two thresholds.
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
              nodeSelector:
                description: |-
                  NodeSelector picks the nodes; an empty one picks all. A node that several
                  pools select belongs to the oldest.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              prediction:
                default: {}
                description: |-
                  Prediction says how the peak of a node's online use is predicted. It is the larger of the sum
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
                    description: Percentile is the percentile of each online pod's
                      use that goes into the sum.
                    format: int32
                    maximum: 100
                    minimum: 50
                    type: integer
                  warmUp:
                    default: 10m
                    description: WarmUp is how long a new online pod counts at its
                      request, and how long a node is watched before it takes batch.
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
            - nodeSelector
            type: object
          status:
            description: ColocationPoolStatus sums up a pool's nodes. In Observe mode
              it shows what Enforce mode would do.
            properties:
              allocated:
                description: Allocated is what batch pods request of it.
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
                description: BatchPods counts the batch pods on them.
                format: int32
                type: integer
              capacity:
                description: Capacity is what they offer to batch.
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
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              longestWaiting:
                description: LongestWaiting lists the first few of them.
                items:
                  description: WaitingPod is a batch pod that has no node.
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    requests:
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
                    since:
                      format: date-time
                      type: string
                  required:
                  - name
                  - namespace
                  - requests
                  - since
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              nodes:
                description: Nodes counts the pool's nodes.
                format: int32
                type: integer
              open:
                description: Open counts the nodes that take new batch pods.
                format: int32
                type: integer
              waiting:
                description: Waiting counts the cluster's batch pods that have waited
                  longer than MaxWait.
                format: int32
                type: integer
            required:
            - allocated
            - batchPods
            - capacity
            - nodes
            - open
            - waiting
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
