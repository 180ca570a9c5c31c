-- Format 2, in the schema that `$schema` stands for. `docs/stores.md` describes the tables.
--
-- Every write is one call of a function here. So no lock is held while the server waits for a
-- client, and a process that is paused or cut off holds up no other.

CREATE TABLE $schema.store_format AS SELECT 2 AS format;

-- Whatever may hold a NUL is `bytea`. Times are nanoseconds since 1970.
CREATE TABLE $schema.runs (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    bucket integer NOT NULL,
    machine text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    status text NOT NULL,
    states text[] NOT NULL,
    deadline bigint,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    length bigint NOT NULL,
    stop bytea,
    requests bytea,
    due bigint,
    epoch bigint NOT NULL,
    letters bigint NOT NULL DEFAULT 0,
    owner bigint,
    lease_ends bigint
);
CREATE INDEX runs_by_due ON $schema.runs (machine, due) WHERE due IS NOT NULL;
CREATE INDEX runs_by_deadline ON $schema.runs (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX runs_by_created ON $schema.runs (created);
CREATE INDEX runs_by_updated ON $schema.runs (updated);
CREATE INDEX runs_stopped ON $schema.runs (id) WHERE status = 'stopped';
CREATE INDEX runs_asking ON $schema.runs (id) WHERE requests IS NOT NULL;

CREATE TABLE $schema.entries (
    run bigint,
    position bigint,
    entry bytea NOT NULL,
    PRIMARY KEY (run, position)
);
CREATE TABLE $schema.checkpoints (
    run bigint PRIMARY KEY,
    covers bigint NOT NULL,
    checkpoint bytea NOT NULL
);
CREATE TABLE $schema.tags (
    run bigint,
    tag bigint,
    position bigint,
    PRIMARY KEY (run, tag, position)
);
CREATE TABLE $schema.inbox (
    run bigint,
    number bigint,
    at bigint NOT NULL,
    letter bytea NOT NULL,
    PRIMARY KEY (run, number)
);
CREATE TABLE $schema.labels (
    run bigint,
    name bytea,
    value bytea NOT NULL,
    PRIMARY KEY (run, name)
);
CREATE INDEX labels_by_value ON $schema.labels (name, value);

CREATE TABLE $schema.changes (
    transaction xid8 NOT NULL,
    at timestamptz NOT NULL,
    buckets integer[] NOT NULL
);
CREATE INDEX changes_by_transaction ON $schema.changes (transaction);
CREATE INDEX changes_by_age ON $schema.changes (at);
ALTER TABLE $schema.changes REPLICA IDENTITY FULL;

CREATE FUNCTION $schema.clock() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint * 1000
$$;

-- Ends a transaction that has changed runs: makes it durable, and tells other processes of it.
CREATE FUNCTION $schema.announce(changed integer[], channel text, sender text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    INSERT INTO $schema.changes VALUES (pg_current_xact_id(), clock_timestamp(), changed);
    IF random() < 0.02 THEN
        DELETE FROM $schema.changes WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM $schema.changes WHERE at < now() - interval '2 minutes'
            LIMIT 1000 FOR UPDATE SKIP LOCKED
        ));
    END IF;
    IF sender IS NOT NULL THEN
        PERFORM pg_notify(channel, sender);
    END IF;
END $$;

-- Makes each of `writes` that follows what is stored, and says which did. They come in the order
-- of their ids, so that two batches cannot deadlock. A write gives a text as its index in `texts`.
--
-- Plans are kept, and one that was made while a table was small must not go on scanning it.
CREATE FUNCTION $schema.write(writes jsonb, texts bytea[], channel text, sender text)
RETURNS boolean[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    w record;
    stored record;
    is_made boolean;
    stamp bigint;
    next_letter bigint;
    run_number bigint;
    made boolean[] := '{}';
    changed integer[] := '{}';
BEGIN
    FOR w IN SELECT * FROM jsonb_to_recordset(writes) AS given (
        kind text, id text, bucket integer, machine text, version bigint, status text,
        states text[], deadline bigint, created bigint, updated bigint, length bigint,
        stop integer, requests integer, due bigint, epoch bigint, owner bigint, lease_time bigint,
        known_length bigint, known_epoch bigint, writer bigint, handled bigint, timer bigint,
        first_text integer, count integer, checkpoint integer, tags bigint[], tagged bigint[],
        untag bigint[], name integer, value integer
    ) LOOP
        SELECT number, created, length, epoch, letters, owner, lease_ends INTO stored
        FROM $schema.runs WHERE id = w.id FOR UPDATE;
        is_made := FOUND;
        run_number := stored.number;
        -- Only now, so that a run's stamps are in the order of its writes.
        stamp := $schema.clock();

        CASE w.kind
        WHEN 'commit' THEN
            IF is_made THEN
                next_letter := NULL;
                IF stored.letters > w.handled THEN
                    SELECT at INTO next_letter FROM $schema.inbox
                    WHERE run = run_number AND number > w.handled ORDER BY number LIMIT 1;
                END IF;
                is_made := (stored.created, stored.length, stored.epoch)
                        = (w.created, w.known_length, w.known_epoch)
                    AND (stored.owner IS NULL OR stored.owner = w.writer OR stored.lease_ends <= stamp)
                    AND coalesce(w.timer <= next_letter, true);
                IF is_made THEN
                    UPDATE $schema.runs SET
                        machine = w.machine, version = w.version, status = w.status,
                        states = w.states, deadline = w.deadline, updated = w.updated,
                        length = w.length, stop = texts[w.stop], requests = texts[w.requests],
                        due = least(w.due, next_letter), epoch = w.epoch, owner = w.owner,
                        lease_ends = stamp + w.lease_time
                    WHERE number = run_number;
                    IF stored.letters > 0 THEN
                        DELETE FROM $schema.inbox WHERE run = run_number AND number <= w.handled;
                    END IF;
                END IF;
            ELSIF w.known_length = 0 THEN
                INSERT INTO $schema.runs (
                    id, bucket, machine, version, status, states, deadline, created, updated,
                    length, stop, requests, due, epoch, owner, lease_ends
                ) VALUES (
                    w.id, w.bucket, w.machine, w.version, w.status, w.states, w.deadline,
                    w.created, w.updated, w.length, texts[w.stop], texts[w.requests], w.due,
                    w.epoch, w.owner, stamp + w.lease_time
                ) ON CONFLICT DO NOTHING RETURNING number INTO run_number;
                is_made := FOUND;
            END IF;
            IF is_made AND w.count > 0 THEN
                INSERT INTO $schema.entries
                SELECT run_number, w.known_length + nth, texts[w.first_text + nth]
                FROM generate_series(0, w.count - 1) AS nth;
            END IF;
            IF is_made AND w.tags <> '{}' THEN
                INSERT INTO $schema.tags SELECT run_number, * FROM unnest(w.tags, w.tagged);
            END IF;
            IF is_made AND w.untag <> '{}' THEN
                DELETE FROM $schema.tags WHERE run = run_number AND tag = ANY (w.untag);
            END IF;
            IF is_made AND w.checkpoint IS NOT NULL THEN
                INSERT INTO $schema.checkpoints VALUES (run_number, w.length, texts[w.checkpoint])
                ON CONFLICT (run) DO UPDATE
                SET covers = excluded.covers, checkpoint = excluded.checkpoint;
            END IF;

        WHEN 'post' THEN
            is_made := is_made AND stored.created = w.created;
            IF is_made AND w.count > 0 THEN
                INSERT INTO $schema.inbox
                SELECT run_number, stored.letters + 1 + nth, stamp, texts[w.first_text + nth]
                FROM generate_series(0, w.count - 1) AS nth;
                UPDATE $schema.runs SET letters = letters + w.count, due = least(due, stamp)
                WHERE number = run_number;
            END IF;

        WHEN 'label' THEN
            DELETE FROM $schema.labels WHERE run = run_number AND name = texts[w.name];
            IF is_made AND w.value IS NOT NULL THEN
                INSERT INTO $schema.labels VALUES (run_number, texts[w.name], texts[w.value]);
            END IF;

        WHEN 'delete' THEN
            DELETE FROM $schema.runs WHERE number = run_number;
            DELETE FROM $schema.entries WHERE run = run_number;
            DELETE FROM $schema.checkpoints WHERE run = run_number;
            DELETE FROM $schema.tags WHERE run = run_number;
            DELETE FROM $schema.inbox WHERE run = run_number;
            DELETE FROM $schema.labels WHERE run = run_number;
        END CASE;

        made := made || is_made;
        IF is_made THEN
            changed := changed || w.bucket;
        END IF;
    END LOOP;
    IF changed <> '{}' THEN
        PERFORM $schema.announce(changed, channel, sender);
    END IF;
    RETURN made;
END $$;

-- Takes the leases of the runs that have been due longest. If there are none, it writes nothing.
CREATE FUNCTION $schema.claim(
    of_machine text, newest bigint, most bigint, claimant bigint, lease_time bigint,
    channel text, sender text,
    OUT ids text[], OUT taken_over bigint, OUT next_due bigint
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
DECLARE
    stamp bigint := $schema.clock();
    numbers bigint[];
    changed integer[];
BEGIN
    SELECT coalesce(array_agg(id), '{}'), count(lease_ends), array_agg(number), array_agg(bucket)
    INTO ids, taken_over, numbers, changed
    FROM (
        SELECT id, lease_ends, number, bucket FROM $schema.runs
        WHERE machine = of_machine AND due <= stamp AND version <= newest
            AND coalesce(lease_ends <= stamp, true)
        ORDER BY due LIMIT most FOR UPDATE SKIP LOCKED
    ) AS free;
    IF numbers IS NOT NULL THEN
        UPDATE $schema.runs SET epoch = epoch + 1, owner = claimant, lease_ends = stamp + lease_time
        WHERE number = ANY (numbers);
        PERFORM $schema.announce(changed, channel, sender);
    END IF;
    SELECT due INTO next_due FROM $schema.runs
    WHERE machine = of_machine AND due > stamp AND version <= newest
        AND coalesce(lease_ends <= stamp, true)
    ORDER BY due LIMIT 1;
END $$;
