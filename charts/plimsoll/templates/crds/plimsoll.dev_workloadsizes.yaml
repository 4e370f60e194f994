---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: workloadsizes.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: WorkloadSize
    listKind: WorkloadSizeList
    plural: workloadsizes
    singular: workloadsize
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .autosizer
      name: Autosizer
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.containers[0].recommended.requests.cpu
      name: CPU
      type: string
    - jsonPath: .status.containers[0].recommended.requests.memory
      name: Memory
      type: string
    - jsonPath: .status.monthlySaving
      name: Saving
      type: number
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.stuck[0]
      name: Stuck
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          WorkloadSize holds an Autosizer's recommendation for one workload, and what has been done about it. It is in the
          workload's namespace. The controller writes it, and users only read it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          autosizer:
            description: Autosizer is the name of the Autosizer that the workload
              belongs to.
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
          status:
            description: WorkloadSizeStatus has the sizes of a workload's containers,
              and all that the next decision needs to know of earlier ones.
            properties:
              changed:
                description: Changed is the time of the last change of the recommendation,
                  or of the last release.
                format: date-time
                type: string
              containers:
                description: Containers leaves out init containers, which keep their
                  declared sizes.
                items:
                  description: ContainerSizes has the sizes of one container of a
                    workload.
                  properties:
                    applied:
                      description: Applied is the size that pods get in Enforce mode.
                        It follows Recommended upwards at once, and downwards with
                        care.
                      properties:
                        limits:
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
                      required:
                      - limits
                      - requests
                      type: object
                    declared:
                      description: Declared is the size that the container has without
                        an Autosizer.
                      properties:
                        limits:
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
                      required:
                      - limits
                      - requests
                      type: object
                    image:
                      description: |-
                        Image and Runtime identify the release that the sizes are for. Runtime is a digest of the command and of the
                        program's memory settings.
                      type: string
                    leaking:
                      description: Leaking is true if the container has run out of
                        memory at the highest limit that the Autosizer gives it.
                      type: boolean
                    name:
                      type: string
                    outOfMemory:
                      description: OutOfMemory is when the container was last OOM-killed,
                        or about to be.
                      format: date-time
                      type: string
                    previous:
                      description: Previous is the size that a lowering would be taken
                        back to. It is present during a lowering.
                      properties:
                        limits:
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
                      required:
                      - limits
                      - requests
                      type: object
                    reason:
                      description: Reason explains the last change of Recommended.
                      type: string
                    recommended:
                      description: Size is a container's requests and limits. An absent
                        limit means none.
                      properties:
                        limits:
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
                      required:
                      - limits
                      - requests
                      type: object
                    runtime:
                      type: string
                    slowStarter:
                      description: SlowStarter is true if a new pod keeps its declared
                        CPU until it is ready.
                      type: boolean
                  required:
                  - declared
                  - image
                  - name
                  - recommended
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              evicted:
                description: Evicted is when a pod of the workload was last evicted
                  to give it a larger size.
                format: date-time
                type: string
              lowering:
                description: Lowering is a lower size that is being tried.
                properties:
                  allPodsSince:
                    description: AllPodsSince is when the other pods got it. It is
                      absent until then.
                    format: date-time
                    type: string
                  since:
                    description: Since is when the first few pods got the size.
                    format: date-time
                    type: string
                required:
                - since
                type: object
              message:
                description: Message explains the state.
                type: string
              monthlySaving:
                description: |-
                  MonthlySaving is the cost of the requests that the recommendation frees, in US dollars at the default prices.
                  It is negative if the workload needs more than it declares.
                type: number
              raised:
                description: Raised is when an applied size last rose. Only a pod
                  from before that time is ever evicted.
                format: date-time
                type: string
              state:
                description: SizingState says in one word what an Autosizer is doing
                  with a workload.
                type: string
              stuck:
                description: Stuck says why pods do not have their applied size, for
                  the first few such pods.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              takenBack:
                description: TakenBack is the last lowering that was undone.
                properties:
                  reason:
                    type: string
                  time:
                    format: date-time
                    type: string
                  until:
                    description: Until is when a lower size may be tried again. The
                      wait doubles each time.
                    format: date-time
                    type: string
                required:
                - reason
                - time
                - until
                type: object
              untried:
                description: |-
                  Untried is true while no pod has run with the applied limits, because they cannot be had in place. The first new pod
                  that gets them is then treated as a canary.
                type: boolean
            required:
            - monthlySaving
            - state
            type: object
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
        - autosizer
        - status
        - workload
        type: object
    served: true
    storage: true
    subresources: {}
