# One master and two replicas, each with a Sentinel beside it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 3
  podManagementPolicy: Parallel
  # Time for a restarted pod to catch up, before an update takes down the next.
  minReadySeconds: 30
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: redis}
      containers:
        - name: redis
          image: redis:8.2
          command: [sh, /scripts/start-redis.sh]
          workingDir: /data
          env: &env
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: demur, key: redis-password}
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: SELF, value: $(POD).redis}
            - {name: MEMBERS, value: redis-0.redis redis-1.redis redis-2.redis}
            - {name: BIND, value: "* -::*"}
            - {name: REDIS_PORT, value: "6379"}
            - {name: SENTINEL_PORT, value: "26379"}
          # Twice maxmemory, because rewriting the log forks the process.
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {memory: 4Gi}
          readinessProbe:
            exec:
              command: [sh, -c, 'redis-cli -h "$SELF" -p "$REDIS_PORT" role | grep -qxE "master|connected"']
            timeoutSeconds: 5
          securityContext: &locked
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: data, mountPath: /data}
            - {name: scripts, mountPath: /scripts}
        - name: sentinel
          image: redis:8.2
          command: [sh, /scripts/start-sentinel.sh]
          workingDir: /data
          env: *env
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 128Mi}
          readinessProbe:
            exec:
              command: [sh, -c, 'redis-cli -h "$SELF" -p "$SENTINEL_PORT" -e ping']
            timeoutSeconds: 5
          securityContext: *locked
          volumeMounts: *mounts
      volumes:
        - name: scripts
          configMap: {name: redis-scripts}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  clusterIP: None
  # The pods have to find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app: redis}
  ports:
    - {name: redis, port: 6379}
    - {name: sentinel, port: 26379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: redis
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: {app: redis}
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app, operator: In, values: [demur, redis]}
