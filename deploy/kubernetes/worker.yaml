apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: spola, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: spola, app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: spola
          args: [up, --role, worker]
          volumeMounts:
            - {name: ssh, mountPath: /etc/spola-ssh, readOnly: true}
      volumes:
        - name: ssh
          secret: {secretName: spola-ssh, defaultMode: 0440}
