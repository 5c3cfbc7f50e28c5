about: An init container waits for its database under a name that the Service no longer has.
namespace: bookings
bystander: calendar
fault:
  - {app: bookings-db, port: 8080}
  - ready: deployment/bookings-db
  - app: seats
    port: 8080
    pod:
      initContainers:
        - name: wait-for-db
          image: registry.lab.test/system/busybox:1.35.0
          command: [sh, -c, "until nc $DB_HOST 8080 </dev/null; do echo waiting for the database; sleep 10; done"]
          env: [{name: DB_HOST, value: booking-db}]
  - logs: {seats: bad address}
alert: {alertname: KubePodNotReady, pod: seats}
truth: {component: seats, kind: wrong_address, fact: [booking-db]}
fill: {DB_HOST: bookings-db}
recovered: [ready: deployment/seats]
mend: [kubectl: set env deployment/seats DB_HOST=bookings-db]
