-- One row for each of NVIDIA's Xids that is known, after NVIDIA's Xid catalogue, DCGM and gpud, and
-- for each other event that is read from the kernel's log. An application's error has no severity.
CREATE VIEW xid_table AS
SELECT 'xid_' || xid AS event, severity, action, meaning
FROM (VALUES
    (64, 'fail', 'replace', 'a faulty memory row could not be remapped'),
    (46, 'fail', 'reset', 'the GPU stopped processing'),
    (48, 'fail', 'reset', 'a double-bit ECC error'),
    (62, 'fail', 'reset', 'a micro-controller of the GPU halted'),
    (95, 'fail', 'reset', 'an ECC error that was not contained'),
    (109, 'fail', 'reset', 'a context switch timed out'),
    (110, 'fail', 'reset', 'a security fault in the GPU''s hardware'),
    (119, 'fail', 'reset', 'the GPU''s firmware did not answer'),
    (120, 'fail', 'reset', 'the GPU''s firmware failed'),
    (136, 'fail', 'reset', 'an NVLink failed to train'),
    (140, 'fail', 'reset', 'an ECC error from which the GPU did not recover'),
    (143, 'fail', 'reset', 'the GPU failed to start'),
    (155, 'fail', 'reset', 'an NVLink went down'),
    (156, 'fail', 'reset', 'a faulty part of the GPU stays in use until a reset'),
    (158, 'fail', 'reset', 'a fatal timeout in the GPU'),
    (54, 'fail', 'inspect', 'a power cable is not connected'),
    (74, 'fail', 'inspect', 'an NVLink error'),
    (79, 'fail', 'inspect', 'the GPU fell off the bus'),
    (63, 'warn', 'none', 'a memory row was marked for remapping'),
    (92, 'warn', 'none', 'many corrected ECC errors'),
    (94, 'warn', 'none', 'an ECC error that was contained'),
    (157, 'warn', 'none', 'a faulty part of the GPU has no spare'),
    (154, NULL, NULL, 'the driver changed the recovery that it asks for'),
    (11, NULL, NULL, 'a corrupt command stream'),
    (13, NULL, NULL, 'an exception in a kernel'),
    (25, NULL, NULL, 'an illegal command stream'),
    (31, NULL, NULL, 'a memory page fault'),
    (32, NULL, NULL, 'a corrupt command stream'),
    (43, NULL, NULL, 'a program was stopped after its own fault'),
    (45, NULL, NULL, 'a program was cleaned up'),
    (69, NULL, NULL, 'an illegal graphics command'),
    (137, NULL, NULL, 'an illegal access over NVLink')
) AS known (xid, severity, action, meaning)
UNION ALL VALUES
    ('sxid', 'fail', 'reset', 'an NVSwitch of its node had a fatal SXid'),
    ('gpu_reset', 'fail', 'reset', 'amdgpu reset the GPU'),
    ('ring_timeout', 'fail', 'reset', 'one of amdgpu''s rings timed out'),
    ('mes_failure', 'fail', 'reset', 'the GPU''s scheduler (MES) did not answer');
