CREATE KEYSPACE shop WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': '1'}  AND durable_writes = true;
CREATE TYPE shop.zone (
    id int,
    "Name" text,
    tags set<text>,
    t frozen<tuple<int, frozen<list<text>>>>
);
CREATE TYPE shop.area (
    zones list<frozen<zone>>,
    home frozen<zone>
);
CREATE TABLE shop.hits (
    k int PRIMARY KEY,
    n counter
) WITH ID = c62e89a0-00a1-11f2-98e6-b58696d62104
    AND additional_write_policy = '99p'
    AND allow_auto_snapshot = true
    AND bloom_filter_fp_chance = 1.0E-4
    AND caching = {'keys': 'ALL', 'rows_per_partition': 'NONE'}
    AND cdc = false
    AND comment = ''
    AND compaction = {'class': 'org.apache.cassandra.db.compaction.UnifiedCompactionStrategy', 'scaling_parameters': 'T4', 'target_sstable_size': '1GiB'}
    AND compression = {'enabled': 'false'}
    AND memtable = 'default'
    AND crc_check_chance = 1.0
    AND default_time_to_live = 0
    AND extensions = {}
    AND gc_grace_seconds = 864000
    AND incremental_backups = true
    AND max_index_interval = 2048
    AND memtable_flush_period_in_ms = 0
    AND min_index_interval = 128
    AND read_repair = 'BLOCKING'
    AND speculative_retry = '99p';
CREATE TABLE shop."Orders" (
    tenant text,
    month date,
    at timeuuid,
    "order" int,
    total decimal static,
    e vector<float, 3>,
    f frozen<set<int>>,
    note text,
    place frozen<area>,
    items map<text, frozen<list<int>>>,
    gone int,
    PRIMARY KEY ((tenant, month), at, "order")
) WITH ID = c54f9b50-00a1-11f2-98e6-b58696d62104
    AND CLUSTERING ORDER BY (at DESC, "order" ASC)
    AND additional_write_policy = '99p'
    AND allow_auto_snapshot = true
    AND bloom_filter_fp_chance = 0.01
    AND caching = {'keys': 'ALL', 'rows_per_partition': '10'}
    AND cdc = false
    AND comment = 'it''s'
    AND compaction = {'class': 'org.apache.cassandra.db.compaction.TimeWindowCompactionStrategy', 'compaction_window_size': '6', 'compaction_window_unit': 'HOURS', 'max_threshold': '32', 'min_threshold': '4'}
    AND compression = {'chunk_length_in_kb': '16', 'class': 'org.apache.cassandra.io.compress.ZstdCompressor', 'compression_level': '5'}
    AND memtable = 'default'
    AND crc_check_chance = 0.5
    AND default_time_to_live = 86400
    AND extensions = {}
    AND gc_grace_seconds = 864000
    AND incremental_backups = true
    AND max_index_interval = 2048
    AND memtable_flush_period_in_ms = 0
    AND min_index_interval = 128
    AND read_repair = 'NONE'
    AND speculative_retry = 'MIN(99p,50ms)';
ALTER TABLE shop."Orders" DROP gone USING TIMESTAMP 1798230520986000;
CREATE CUSTOM INDEX near ON shop."Orders" (e) USING 'StorageAttachedIndex' WITH OPTIONS = {'similarity_function': 'euclidean'};
CREATE INDEX "Orders_f_idx" ON shop."Orders" (full(f));
CREATE INDEX "Orders_items_idx" ON shop."Orders" (keys(items));
CREATE CUSTOM INDEX "Orders_note_idx" ON shop."Orders" (note) USING 'sai' WITH OPTIONS = {'case_sensitive': 'false', 'normalize': 'true'};
