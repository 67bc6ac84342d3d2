-- One table for each question that the application asks.

-- Where does this code lead? One small partition for each link.
CREATE TABLE IF NOT EXISTS links_by_code (
    code    text PRIMARY KEY,
    target  text,
    owner   text,
    created timestamp
);

-- Which links has this owner made, newest first? The rows are stored in that
-- order, and the code keeps two links of one millisecond apart.
CREATE TABLE IF NOT EXISTS links_by_owner (
    owner   text,
    created timestamp,
    code    text,
    target  text,
    PRIMARY KEY (owner, created, code)
) WITH CLUSTERING ORDER BY (created DESC, code ASC);

-- What are this link's latest clicks? The id lets simultaneous clicks both survive.
-- The bucket is the link's total divided by 10,000, so a partition stays small
-- however popular a link gets, and a quiet link has no empty days to step over.
CREATE TABLE IF NOT EXISTS clicks_by_link (
    code       text,
    bucket     bigint,
    at         timestamp,
    id         uuid,
    referrer   text,
    user_agent text,
    PRIMARY KEY ((code, bucket), at, id)
) WITH CLUSTERING ORDER BY (at DESC, id ASC)
  AND default_time_to_live = 7776000 -- 90 days
  AND compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'DAYS', 'compaction_window_size': 3};

-- How often has it been clicked? Counting rows would read them all.
CREATE TABLE IF NOT EXISTS click_totals (
    code  text PRIMARY KEY,
    total counter
);
