---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: autosizers.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: Autosizer
    listKind: AutosizerList
    plural: autosizers
    singular: autosizer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.workloads
      name: Workloads
      type: integer
    - jsonPath: .status.monthlySaving
      name: Saving
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Autosizer selects workloads, and keeps their pods' requests and
          limits close to what they use. It never edits a pod template.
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
            description: AutosizerSpec says which workloads are sized, within which
              bounds, and how fast.
            properties:
              canaryFor:
                default: 15m
                description: CanaryFor is how long the other pods wait.
                type: string
                x-kubernetes-validations:
                - message: must be a duration between 1s and 168h, in hours and not
                    days
                  rule: '!self.contains(''d'') && duration(self) >= duration(''1s'')
                    && duration(self) <= duration(''168h'')'
              canaryPercent:
                default: 10
                description: CanaryPercent is the share of a workload's pods that
                  get a lower size first. At least one pod does.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
              check:
                description: |-
                  Check is a PromQL query. A lower size is taken back if the query has a result, as an alert would fire.
                  $namespace and $workload stand for the workload's namespace and name.
                maxLength: 4096
                type: string
              evictAfter:
                default: 5m
                description: |-
                  EvictAfter is how long a raise that a pod needs may wait for room on its node, before the pod is evicted.
                  It is also the least time between two evictions in one workload.
                type: string
                x-kubernetes-validations:
                - message: must be a duration between 1s and 168h, in hours and not
                    days
                  rule: '!self.contains(''d'') && duration(self) >= duration(''1s'')
                    && duration(self) <= duration(''168h'')'
              lowerAfter:
                default: 6h
                description: LowerAfter is how long after a change of size, or a release,
                  nothing is lowered.
                type: string
                x-kubernetes-validations:
                - message: must be a duration between 1s and 168h, in hours and not
                    days
                  rule: '!self.contains(''d'') && duration(self) >= duration(''1s'')
                    && duration(self) <= duration(''168h'')'
              maxAllowed:
                description: MaxAllowed is the largest request of each container.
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
              maxLimitRaises:
                default: 3
                description: MaxLimitRaises is how many times a memory limit may be
                  raised by half. A container that needs more is reported as a leak.
                format: int32
                maximum: 10
                minimum: 0
                type: integer
              minAllowed:
                description: MinAllowed is the least request of each container.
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
              minHistory:
                default: 72h
                description: MinHistory is the usage history that a container needs
                  for its final size. With less, its size is provisional.
                type: string
                x-kubernetes-validations:
                - message: must be a duration between 1s and 168h, in hours and not
                    days
                  rule: '!self.contains(''d'') && duration(self) >= duration(''1s'')
                    && duration(self) <= duration(''168h'')'
              mode:
                default: Observe
                description: Mode is Observe, which only recommends, Enforce, or Restore,
                  which gives every pod its template's size again.
                enum:
                - Observe
                - Enforce
                - Restore
                type: string
              moveHPATargets:
                description: |-
                  MoveHPATargets allows changing a request that an HPA scales on. The HPA's target is then changed too, so that
                  it scales at the same load.
                type: boolean
              namespaceSelector:
                description: NamespaceSelector picks namespaces by their labels. An
                  empty one picks all but the system namespaces.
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
              selector:
                description: |-
                  Selector picks Deployments, StatefulSets, DaemonSets and CronJobs by their labels and their pods' labels.
                  An empty one picks all. A workload that several Autosizers select belongs to the oldest.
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
              watchFor:
                default: 1h
                description: WatchFor is how long after that a lower size is still
                  taken back if it does harm.
                type: string
                x-kubernetes-validations:
                - message: must be a duration between 1s and 168h, in hours and not
                    days
                  rule: '!self.contains(''d'') && duration(self) >= duration(''1s'')
                    && duration(self) <= duration(''168h'')'
            type: object
          status:
            description: AutosizerStatus sums up the WorkloadSizes of an Autosizer.
            properties:
              conditions:
                description: Conditions has the condition Ready, which says whether
                  the Autosizer can work.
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
              monthlySaving:
                description: MonthlySaving is the cost of the requests that the recommendations
                  free, in US dollars at the default prices.
                format: int64
                type: integer
              workloads:
                description: Workloads counts the workloads that belong to the Autosizer.
                format: int32
                type: integer
            required:
            - monthlySaving
            - workloads
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
