CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
CREATE TABLE shop.users (id int PRIMARY KEY, name text);
INSERT INTO shop.users (id, name) VALUES (1, 'Ada');
