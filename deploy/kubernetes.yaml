# A cluster on the Dask operator, and the nightly job. See docs/operations.md for the two secrets.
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
      containers:
        - name: scheduler
          image: cvi-batch:0.2.0
          command: [dask, scheduler]
          args:
            - --protocol=tls
            - --port=8786
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8787
            - --tls-ca-file=/etc/cvi-batch/tls/ca.pem
            - --tls-cert=/etc/cvi-batch/tls/scheduler.pem
            - --tls-key=/etc/cvi-batch/tls/scheduler.key
          env:
            - {name: DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES, value: "0"}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
          volumeMounts:
            - {name: tls, mountPath: /etc/cvi-batch/tls, readOnly: true}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: cvi-batch
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      volumes:
        - name: tls
          secret: {secretName: cvi-batch-tls, defaultMode: 288}
      containers:
        - name: worker
          image: cvi-batch:0.2.0
          command: [dask, worker]
          args:
            - tls://cvi-batch-scheduler:8786
            - --name=$(DASK_WORKER_NAME)
            - --nworkers=1
            - --nthreads=1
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
      backoffLimit: 3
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
