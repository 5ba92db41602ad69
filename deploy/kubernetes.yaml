# A cluster on the Dask operator, and the nightly job. See docs/deployment.md for the two secrets.
# The operator's autoscaler talks to the scheduler without a certificate, so set `replicas` by hand.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: cvi-batch
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      volumes:
        - name: tls
          secret: {secretName: cvi-batch-tls, defaultMode: 288}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: scheduler
          image: cvi-batch:0.2.0
          command: [dask, scheduler]
          args:
            - --protocol=tls
            - --port=8786
            - --no-dashboard
            - --dashboard-address=0.0.0.0:8787
            - --tls-ca-file=/etc/cvi-batch/tls/ca.pem
            - --tls-cert=/etc/cvi-batch/tls/scheduler.pem
            - --tls-key=/etc/cvi-batch/tls/scheduler.key
          env:
            - {name: DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES, value: "0"}
            # The operator removes no worker until http-dashboard answers, even with a 404. That port has no TLS,
            # so it serves nothing else: Dask's usual routes show logs and exceptions, which can name photos.
            - {name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: '["distributed.http.health"]'}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          volumeMounts:
            - {name: tls, mountPath: /etc/cvi-batch/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: cvi-batch
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      volumes:
        - name: tls
          secret: {secretName: cvi-batch-tls, defaultMode: 288}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: worker
          image: cvi-batch:0.2.0
          command: [dask, worker]
          args:
            - tls://cvi-batch-scheduler:8786
            - --name=$(DASK_WORKER_NAME)
            - --nworkers=1
            - --nthreads=1
            # Left out, it would be the pod's limit divided by the node's cores. Keep it a little below that limit.
            - --memory-limit=2GB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/etc/cvi-batch/tls/ca.pem
            - --tls-cert=/etc/cvi-batch/tls/worker.pem
            - --tls-key=/etc/cvi-batch/tls/worker.key
          envFrom:
            - secretRef: {name: cvi-batch-s3}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tls, mountPath: /etc/cvi-batch/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: cvi-batch-nightly
spec:
  schedule: "0 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 64800  # 18 hours, for all attempts together
      backoffLimit: 5  # the pauses then outlast the two-minute lease of a pod that was killed
      podFailurePolicy:  # bad input will be as bad in a minute
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
          volumes:
            - name: tls
              secret: {secretName: cvi-batch-tls, defaultMode: 288}
            - {name: tmp, emptyDir: {}}
          containers:
            - name: nightly
              image: cvi-batch:0.2.0
              env:
                - {name: CVI_BATCH_SCHEDULER, value: "tls://cvi-batch-scheduler:8786"}
                - {name: CVI_BATCH_UPLOADS, value: "s3://your-bucket/uploads"}
                - {name: CVI_BATCH_SCORES, value: "s3://your-bucket/scores"}
              envFrom:
                - secretRef: {name: cvi-batch-s3}
              resources:
                requests: {cpu: "1", memory: 1Gi}
              volumeMounts:
                - {name: tls, mountPath: /etc/cvi-batch/tls, readOnly: true}
                - {name: tmp, mountPath: /tmp}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
