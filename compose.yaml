# Three nodes. Set ANILLO_CLUSTER_SECRET and ANILLO_SUPERUSER_PASSWORD, and see docs/install.md.
x-node: &node
  build: .
  restart: on-failure
  environment:
    ANILLO_AUTH: "true"
    ANILLO_CLUSTER_SECRET: ${ANILLO_CLUSTER_SECRET:?}
    ANILLO_SUPERUSER_PASSWORD: ${ANILLO_SUPERUSER_PASSWORD:?}

services:
  node1:
    <<: *node
    # Founding is asked for by hand, once, so that a wiped first node never serves an empty database.
    command: [--advertise, node1, "${START:---join=node2,node3}"]
    ports: ["127.0.0.1:9042:9042", "127.0.0.1:8000:8000", "127.0.0.1:7080:7080"]
    volumes: ["node1:/data"]
  node2:
    <<: *node
    command: [--advertise, node2, "--join=node1,node3"]
    volumes: ["node2:/data"]
  node3:
    <<: *node
    command: [--advertise, node3, "--join=node1,node2"]
    volumes: ["node3:/data"]

volumes:
  node1:
  node2:
  node3:
