# Every replica mounts both, so their storage class has to offer ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: demur-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: demur-items
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
