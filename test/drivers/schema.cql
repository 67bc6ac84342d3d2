-- The tables that every driver's session works on.
CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
USE app;

CREATE TABLE readings (sensor text, time timestamp, value double, PRIMARY KEY (sensor, time))
    WITH CLUSTERING ORDER BY (time DESC);

CREATE TABLE events (
    tenant text, month text, time timestamp, id int, tags set<text>,
    PRIMARY KEY ((tenant, month), time, id)
) WITH CLUSTERING ORDER BY (time DESC, id ASC);

CREATE TABLE links (code text PRIMARY KEY, url text, owner text);

CREATE TABLE links_by_owner (owner text, created timestamp, code text, PRIMARY KEY (owner, created, code))
    WITH CLUSTERING ORDER BY (created DESC, code ASC);

CREATE TABLE clicks (code text PRIMARY KEY, total counter);
