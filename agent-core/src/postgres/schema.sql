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
    -- Indexed in place of `updated`, since a commit that changes no indexed column touches no index.
    updated_hour bigint NOT NULL,
    length bigint NOT NULL,
    stop bytea,
    requests bytea,
    due bigint,
    epoch bigint NOT NULL,
    letters bigint NOT NULL DEFAULT 0,
    owner bigint,
    lease_ends bigint
) WITH (fillfactor = 80);
CREATE INDEX runs_by_due ON $schema.runs (machine, due) WHERE due IS NOT NULL;
CREATE INDEX runs_by_deadline ON $schema.runs (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX runs_by_created ON $schema.runs (created);
CREATE INDEX runs_by_updated ON $schema.runs (updated_hour);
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

-- Not in SQL, which would be parsed again for each statement that calls it.
CREATE FUNCTION $schema.clock() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (date_part('epoch', clock_timestamp()) * 1000000)::bigint * 1000;
END $$;

-- One run, with its entries from the position `first`, or if that is null from its checkpoint.
--
-- A function's plans are kept, and one that was made while a table was small must not go on scanning it.
CREATE FUNCTION $schema.read(of_id text, first bigint) RETURNS TABLE (
    stored $schema.runs, is_held boolean, labels bytea[], covers bigint, checkpoint bytea,
    tagged bytea[], entries bytea[], numbers bigint[], stamps bigint[], texts bytea[]
) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    SELECT * INTO stored FROM $schema.runs WHERE id = of_id;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    is_held := stored.lease_ends > $schema.clock();
    labels := ARRAY(SELECT unnest(ARRAY[name, value]) FROM $schema.labels WHERE run = stored.number);
    IF first IS NULL THEN
        SELECT c.covers, c.checkpoint INTO covers, checkpoint
        FROM $schema.checkpoints c WHERE run = stored.number;
        tagged := ARRAY(
            SELECT (SELECT entry FROM $schema.entries WHERE run = tags.run AND position = tags.position)
            FROM $schema.tags WHERE run = stored.number AND position < covers ORDER BY position
        );
    END IF;
    entries := ARRAY(
        SELECT entry FROM $schema.entries
        WHERE run = stored.number AND position >= coalesce(first, covers, 0) ORDER BY position
    );
    IF stored.letters > 0 THEN
        SELECT array_agg(number), array_agg(at), array_agg(letter) INTO numbers, stamps, texts
        FROM $schema.inbox WHERE run = stored.number;
    END IF;
    RETURN NEXT;
END $$;

-- The stamp of a run's first letter after those that are `handled`. It is volatile, so a commit that
-- had to wait for a post sees that letter.
CREATE FUNCTION $schema.next_letter(of_run bigint, handled bigint) RETURNS bigint
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN (SELECT at FROM $schema.inbox WHERE run = of_run AND number > handled ORDER BY number LIMIT 1);
END $$;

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

-- Makes each write that follows what is stored, and gives the `nth` of those that did. Runs are locked
-- in the order of their ids, so that two calls cannot deadlock.
--
-- `commits` has a row of numbers for each commit, at most one for each run. They are not JSON, which took
-- the server longer to read than to store. A write gives a string as its index in `names` or `texts`.
-- `batch` has those of these lists that are not empty:
--
--   locks    the ids of all the runs, if the other lists would not lock them in that order
--   fresh    the runs that commits may start
--   others   the letters, labels and deletions, and what else a commit has besides entries
CREATE FUNCTION $schema.write(
    commits bigint[], names text[], texts bytea[], batch jsonb, channel text, sender text
)
RETURNS integer[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    other record;
    stored record;
    stamp bigint;
    made integer[];
    changed integer[];
    numbers bigint[];
    run_number bigint;
BEGIN
    IF batch ? 'locks' THEN
        PERFORM FROM $schema.runs
        WHERE id = ANY (ARRAY(SELECT jsonb_array_elements_text(batch -> 'locks')))
        ORDER BY id FOR UPDATE;
    END IF;
    IF batch ? 'fresh' THEN
        INSERT INTO $schema.runs (
            id, bucket, machine, version, status, states, created, updated, updated_hour, length, epoch
        )
        SELECT id, bucket, '', 0, '', '{}', created, 0, 0, 0, epoch
        FROM jsonb_to_recordset(batch -> 'fresh') AS w (id text, bucket integer, created bigint, epoch bigint)
        ON CONFLICT DO NOTHING;
    END IF;

    IF cardinality(commits) > 0 THEN
        stamp := $schema.clock();
        WITH committed AS (
            UPDATE $schema.runs r SET
                machine = names[w.id + 1], version = w.version, status = names[w.id + 2],
                states = names[w.id + 3 : w.last_state],
                deadline = w.deadline, updated = w.updated, updated_hour = w.updated / 3600000000000,
                length = w.length, stop = texts[w.stop], requests = texts[w.requests],
                due = least(w.due, CASE WHEN r.letters > w.handled THEN $schema.next_letter(r.number, w.handled) END),
                epoch = w.epoch, owner = w.owner, lease_ends = stamp + w.lease_time
            FROM (
                SELECT commits[at + 1] AS nth, commits[at + 2] AS id, commits[at + 3] AS last_state,
                    commits[at + 4] AS version, commits[at + 5] AS deadline, commits[at + 6] AS created,
                    commits[at + 7] AS updated, commits[at + 8] AS length, commits[at + 9] AS stop,
                    commits[at + 10] AS requests, commits[at + 11] AS due, commits[at + 12] AS epoch,
                    commits[at + 13] AS owner, commits[at + 14] AS lease_time,
                    commits[at + 15] AS known_length, commits[at + 16] AS known_epoch,
                    commits[at + 17] AS writer, commits[at + 18] AS handled, commits[at + 19] AS timer,
                    commits[at + 20] AS first_text
                FROM generate_series(0, cardinality(commits) - 1, 20) AS at
            ) AS w
            -- With no `=` between the two, the only plan is to look up each run in turn.
            WHERE r.id = ANY (ARRAY[names[w.id]])
                AND ((r.created, r.length, r.epoch) = (w.created, w.known_length, w.known_epoch)) IS TRUE
                AND (r.owner IS NULL OR r.owner = w.writer OR r.lease_ends <= stamp)
                AND (w.timer IS NULL OR coalesce(w.timer <= $schema.next_letter(r.number, w.handled), true))
            RETURNING r.number, r.bucket, w.nth, w.known_length, w.first_text, w.length
        ), appended AS (
            INSERT INTO $schema.entries
            SELECT number, known_length + entry, texts[first_text + entry]
            FROM (SELECT *, generate_series(0, length - known_length - 1) AS entry FROM committed) AS added
        )
        SELECT array_agg(nth), array_agg(number), array_agg(bucket) INTO made, numbers, changed
        FROM committed;
    END IF;

    IF batch ? 'others' THEN
        FOR other IN SELECT * FROM jsonb_to_recordset(batch -> 'others') AS w (
            nth integer, kind text, id text, created bigint, first_text integer, count integer,
            name integer, value integer, handled bigint, length bigint, checkpoint integer,
            tags bigint[], tagged bigint[], untag bigint[]
        ) LOOP
            IF other.kind = 'commit' THEN
                run_number := numbers[array_position(made, other.nth)];
                CONTINUE WHEN run_number IS NULL;
            ELSE
                SELECT number, bucket, created, letters INTO stored
                FROM $schema.runs WHERE id = other.id FOR UPDATE;
                CONTINUE WHEN NOT FOUND OR other.kind = 'post' AND stored.created <> other.created;
                run_number := stored.number;
                made := made || other.nth;
                changed := changed || stored.bucket;
            END IF;

            CASE other.kind
            WHEN 'commit' THEN
                IF other.handled > 0 THEN
                    DELETE FROM $schema.inbox WHERE run = run_number AND number <= other.handled;
                END IF;
                IF other.tags <> '{}' THEN
                    INSERT INTO $schema.tags SELECT run_number, unnest(other.tags), unnest(other.tagged);
                END IF;
                IF other.untag <> '{}' THEN
                    DELETE FROM $schema.tags WHERE run = run_number AND tag = ANY (other.untag);
                END IF;
                IF other.checkpoint IS NOT NULL THEN
                    INSERT INTO $schema.checkpoints VALUES (run_number, other.length, texts[other.checkpoint])
                    ON CONFLICT (run) DO UPDATE
                    SET covers = excluded.covers, checkpoint = excluded.checkpoint;
                END IF;

            WHEN 'post' THEN
                CONTINUE WHEN other.count = 0;
                -- Only now, so that a run's stamps are in the order of its writes.
                stamp := $schema.clock();
                INSERT INTO $schema.inbox
                SELECT run_number, stored.letters + 1 + nth, stamp, texts[other.first_text + nth]
                FROM generate_series(0, other.count - 1) AS nth;
                UPDATE $schema.runs SET letters = letters + other.count, due = least(due, stamp)
                WHERE number = run_number;

            WHEN 'label' THEN
                DELETE FROM $schema.labels WHERE run = run_number AND name = texts[other.name];
                IF other.value IS NOT NULL THEN
                    INSERT INTO $schema.labels VALUES (run_number, texts[other.name], texts[other.value]);
                END IF;

            WHEN 'delete' THEN
                DELETE FROM $schema.runs WHERE number = run_number;
                DELETE FROM $schema.entries WHERE run = run_number;
                DELETE FROM $schema.checkpoints WHERE run = run_number;
                DELETE FROM $schema.tags WHERE run = run_number;
                DELETE FROM $schema.inbox WHERE run = run_number;
                DELETE FROM $schema.labels WHERE run = run_number;
            END CASE;
        END LOOP;
    END IF;

    IF changed IS NOT NULL THEN
        PERFORM $schema.announce(changed, channel, sender);
    END IF;
    RETURN coalesce(made, '{}');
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
