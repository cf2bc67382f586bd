-- What `samples.fill` leaves in a database at revision 0001. This file never changes.
INSERT INTO suites (module, name, tag, digest, thinning, shrunk, size, invalid, created, archived, complete) VALUES
    ('eltwise.exp', 'nightly', 'me', 'd1', '', '', 3, 0, 1, true, true),
    ('eltwise.exp', 'nightly', 'me', 'd2', 'sample=3', '', 3, 0, 2, false, true);
INSERT INTO vectors (suite_key, position, id, params, invalid) VALUES
    (1, 0, '9e3779b97f4a7c15', '{"n":0}', 'odd'),
    (1, 1, '3c6ef372fe94f82a', '{"n":1}', NULL),
    (1, 2, 'daa66d2c7ddf743f', '{"n":2}', NULL),
    (2, 0, 'daa66d2c7ddf743f', '{"n":2}', NULL),
    (2, 1, '78dde6e5fd29f054', '{"n":3}', NULL),
    (2, 2, '1715609f7c746c69', '{"n":4}', NULL);
INSERT INTO runs
    (id, started, finished, tag, backend, device, host, "user", "commit", branch, versions, request, dirty, seed)
VALUES
    ('r1', 1, 2, 'me', '', '', '', '', '', '', '{"torch": "2"}', '{"seed": 9223372036854775807}', false, 0),
    ('r2', 3, 4, 'me', '', '', '', '', '', '', '{}', '{}', true, 9223372036854775807);
INSERT INTO result_groups (run_id, module, suite, tag, backend, arch, status, kind, limited, until) VALUES
    ('r1', 'eltwise.exp', 'nightly', 'me', 'torch', 'cpu', 'PASS', NULL, false, 1700000001),
    ('r1', 'eltwise.exp', 'nightly', 'me', 'torch', 'cpu', 'FAIL_ASSERT_EXCEPTION', 'mismatch', false, 1700000001),
    ('r2', 'eltwise.exp', 'nightly', 'me', 'torch', 'cpu', 'PASS', NULL, true, 1800000000);
INSERT INTO result_rows
    (group_key, latest, run_id, vector_id, repeat, data_seed, time, duration_ms, pcc, atol, params, message, extra, trace)
VALUES
    (1, true, 'r1', '9e3779b97f4a7c15', 0, 0, 1700000000, 0, NULL, NULL, '{"n":0}', '', '', '');
INSERT INTO result_rows
    (group_key, latest, run_id, vector_id, repeat, data_seed, time, duration_ms, pcc, atol, params, message, extra, trace)
VALUES
    (2, false, 'r1', '3c6ef372fe94f82a', 0, 1, 1700000000.125, 0, 'NaN', :infinity, '{"n":1}', 'é', '', 't');
INSERT INTO result_rows
    (group_key, latest, run_id, vector_id, repeat, data_seed, time, duration_ms, pcc, atol, params, message, extra, trace)
VALUES
    (3, true, 'r2', '3c6ef372fe94f82a', 0, 1, 1800000000, 0, 0.5, NULL, '{"n":1}', '', '{"a":1}', '');
