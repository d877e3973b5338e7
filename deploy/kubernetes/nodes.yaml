# A StatefulSet, for the stable names that sandbox ids carry. The nodes share nothing.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hutch
spec:
  serviceName: hutch-nodes
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: hutch}
  template:
    metadata:
      labels: {app: hutch}
    spec:
      # More than drain_s in server.json.
      terminationGracePeriodSeconds: 630
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: hutch}
      containers:
        - name: hutch
          image: hutch
          args: [serve, --config, /etc/hutch/server.json, --node, $(NODE)]
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: HUTCH_TOKEN
              valueFrom:
                secretKeyRef: {name: hutch, key: token}
          ports:
            - {name: http, containerPort: 8000}
          # memory_mb in server.json is this limit, less room for the server and its pools.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
          # Not /health, which fails during a drain.
          livenessProbe:
            tcpSocket: {port: http}
            periodSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
            # Ubuntu nodes need hutch's own profile here: see docs/hosts.md.
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: config, mountPath: /etc/hutch}
            - {name: state, mountPath: /var/lib/hutch}
            - {name: tmp, mountPath: /var/tmp}
      volumes:
        - name: config
          configMap: {name: hutch}
        - name: tmp
          emptyDir: {}
  # The audit log outlives the pod.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# A name for each node, which stays while the node drains.
apiVersion: v1
kind: Service
metadata:
  name: hutch-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: hutch}
  ports:
    - {name: http, port: 8000}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: hutch
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: hutch}
  minReplicas: 3
  # No more than haproxy.cfg lists.
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
    - type: Resource
      resource:
        name: memory
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 600}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hutch
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: hutch}
