---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: onlinepools.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: OnlinePool
    listKind: OnlinePoolList
    plural: onlinepools
    singular: onlinepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.hot
      name: Hot
      type: integer
    - jsonPath: .status.overcommit.ratios.cpu
      name: CPU
      type: number
    - jsonPath: .status.overcommit.ratios.memory
      name: Memory
      type: number
    - jsonPath: .status.conditions[?(@.type=="Overcommitting")].reason
      name: Overcommit
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          OnlinePool selects nodes that may advertise more allocatable than they have, and that are tainted or relieved of pods
          when their use is too high. A node can be in a ColocationPool too.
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
            description: OnlinePoolSpec says which nodes are in a pool, and how they
              are run.
            properties:
              hotNodes:
                default: {}
                description: HotNodes says when a node is hot, by the mean of its
                  online use over Window.
                properties:
                  cpu:
                    default: {}
                    description: HeatBand has one resource's two thresholds, in percent
                      of real allocatable.
                    properties:
                      coolBelowPercent:
                        default: 75
                        description: |-
                          CoolBelowPercent is the use under which a node is cool again. Pods are moved only if both the node that they leave
                          and the nodes that they go to end up under it.
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      hotAbovePercent:
                        default: 85
                        description: HotAbovePercent is the use over which a node
                          is hot, and is tainted.
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                    type: object
                  memory:
                    default: {}
                    description: HeatBand has one resource's two thresholds, in percent
                      of real allocatable.
                    properties:
                      coolBelowPercent:
                        default: 75
                        description: |-
                          CoolBelowPercent is the use under which a node is cool again. Pods are moved only if both the node that they leave
                          and the nodes that they go to end up under it.
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      hotAbovePercent:
                        default: 85
                        description: HotAbovePercent is the use over which a node
                          is hot, and is tainted.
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
                        description: After is how long a node must have been hot before
                          pods are evicted from it.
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
                    description: Window is the time over which a node's online use
                      is averaged.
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
              mode:
                default: Observe
                description: Mode is Observe, which only reports, or Enforce.
                enum:
                - Observe
                - Enforce
                - Evacuate
                type: string
                x-kubernetes-validations:
                - message: must be Observe or Enforce
                  rule: self != 'Evacuate'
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
              overcommit:
                description: Overcommit, if present, lets the nodes advertise more
                  than they have.
                properties:
                  autoRaise:
                    description: AutoRaise raises the ratios whenever a step up would
                      be recommended.
                    type: boolean
                  batchEvictionsPerHour:
                    default: 3
                    description: |-
                      BatchEvictionsPerHour is the rate of evictions of batch pods at which both ratios step down. It is a mean over the
                      pool's nodes that are also in a ColocationPool.
                    format: int32
                    maximum: 20
                    minimum: 1
                    type: integer
                  busyFor:
                    default: 10m
                    description: BusyFor is how long those nodes must stay busy, and
                      the least time between two steps down.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                  busyPercent:
                    default: 85
                    description: |-
                      BusyPercent is the percentage of real allocatable over which a node's online use makes it busy. A resource's ratio
                      steps down while a tenth of the nodes are busy in that resource.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  cpu:
                    default: 1.2
                    description: CPU is the starting ratio for CPU. CPUs that the
                      static CPU manager gives to one container are not multiplied.
                    maximum: 4
                    minimum: 1
                    type: number
                  maxCPU:
                    default: 2
                    description: MaxCPU is the highest that the CPU ratio is raised
                      to.
                    maximum: 4
                    minimum: 1
                    type: number
                  memory:
                    default: 1
                    description: Memory is the starting ratio for memory, and also
                      the highest that it is raised to.
                    minimum: 1
                    type: number
                    x-kubernetes-validations:
                    - message: must not be over 1.5
                      rule: self <= 1.5
                  quietPeriod:
                    default: 168h
                    description: |-
                      QuietPeriod is how long a pool must go without trouble before a step up is recommended. Trouble is anything that
                      steps a ratio down: busy nodes, evictions of batch pods, or the signal.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, in hours and not
                        days
                      rule: '!self.contains(''d'') && duration(self) >= duration(''1s'')'
                  signal:
                    description: Signal, if present, is a PromQL query that steps
                      both ratios down while its result is too high.
                    properties:
                      above:
                        description: Above is the value over which the ratios step
                          down.
                        type: number
                      query:
                        description: Query is PromQL. Of several series, the highest
                          counts.
                        maxLength: 4096
                        minLength: 1
                        type: string
                    required:
                    - above
                    - query
                    type: object
                  step:
                    default: 0.1
                    description: Step is how much a ratio goes up or down at a time.
                    type: number
                    x-kubernetes-validations:
                    - message: must be between 0.01 and 0.5
                      rule: self >= 0.01 && self <= 0.5
                type: object
            required:
            - nodeSelector
            type: object
          status:
            description: OnlinePoolStatus sums up a pool, and holds the state from
              which the controller makes its next decision.
            properties:
              advertised:
                description: Advertised is what they offer the scheduler.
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
              allocatable:
                description: Allocatable is what the nodes have.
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
              hot:
                format: int32
                type: integer
              lowering:
                description: Lowering counts the nodes that advertise over the ratio,
                  because their pods request that much.
                format: int32
                type: integer
              moves:
                description: Moves lists the evictions from hot nodes in the last
                  week, oldest first.
                items:
                  description: HotMove is the eviction of an online pod from a hot
                    node.
                  properties:
                    from:
                      type: string
                    pod:
                      type: string
                    time:
                      format: date-time
                      type: string
                    to:
                      description: To is the node on which the scheduler is expected
                        to put the pod's replacement.
                      type: string
                    workload:
                      description: ObjectRef names a Kubernetes object.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                  required:
                  - from
                  - pod
                  - time
                  - to
                  - workload
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              nodes:
                description: Nodes counts the pool's nodes, and Hot those of them
                  that are hot.
                format: int32
                type: integer
              overcommit:
                description: Overcommit is absent until the ratios have been in force.
                  ConditionOvercommitting says whether they are.
                properties:
                  blindSince:
                    description: BlindSince is when the signal, or the use of a tenth
                      of the nodes, became unknown. It is absent while both are known.
                    format: date-time
                    type: string
                  busySince:
                    description: BusySince is when a tenth of the nodes became busy.
                      It is absent while fewer are.
                    format: date-time
                    type: string
                  from:
                    description: From has the ratios in the spec from which those
                      steps began.
                    properties:
                      cpu:
                        type: number
                      memory:
                        type: number
                    required:
                    - cpu
                    - memory
                    type: object
                  lowered:
                    description: Lowered is the time of the last step down.
                    format: date-time
                    type: string
                  message:
                    description: Message gives the reason for the last change of the
                      ratios.
                    type: string
                  quietSince:
                    description: |-
                      QuietSince is when the pool's time without trouble began, and is absent during trouble. It is moved forward by any
                      time without data, so that such time does not count.
                    format: date-time
                    type: string
                  ratios:
                    description: Ratios are the present ratios, after all steps up
                      and down.
                    properties:
                      cpu:
                        type: number
                      memory:
                        type: number
                    required:
                    - cpu
                    - memory
                    type: object
                  recommended:
                    description: Recommended is the next step up, once the pool has
                      been quiet for long enough.
                    properties:
                      cpu:
                        type: number
                      memory:
                        type: number
                    required:
                    - cpu
                    - memory
                    type: object
                required:
                - from
                - message
                - ratios
                type: object
              stuck:
                description: Stuck lists the first few hot nodes that no move can
                  cool.
                items:
                  description: StuckNode is a hot node, and why nothing is moved off
                    it.
                  properties:
                    name:
                      type: string
                    reason:
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            required:
            - hot
            - nodes
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
