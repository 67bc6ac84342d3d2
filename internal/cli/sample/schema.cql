CREATE TABLE demo.products (sku text PRIMARY KEY, name text, cents int, tags frozen<set<text>>)
  WITH compaction = {'class': 'LeveledCompactionStrategy'};

CREATE TABLE demo.views (sku text PRIMARY KEY, views counter);

CREATE TABLE demo.orders_by_customer (
  customer int, month date, id timeuuid, sku text, quantity int,
  PRIMARY KEY ((customer, month), id)
) WITH CLUSTERING ORDER BY (id DESC);

-- Badly modelled, to give the advice something to say: a sensor's partition grows for ever.
CREATE TABLE demo.readings (sensor text, at timestamp, celsius float, PRIMARY KEY (sensor, at))
  WITH compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'DAYS', 'compaction_window_size': 1};
