-- What was wrong in the last day, by finding and line: Xid errors first, then by the time lost.
--
-- `lost_in_all` adds up processes and periods, so it counts only the seconds that were recorded.
SELECT
    finding,
    frame,
    sum(lost) AS lost_in_all,
    max(share) AS worst_share,
    uniqExact(host) AS hosts,
    uniqExact(capture) AS periods,
    argMax(host, share) AS worst_host,
    argMax(pod, share) AS worst_pod,
    argMax(title, share) AS worst_title,
    argMax(evidence, share) AS worst_evidence,
    max(is_estimate) AS estimated
FROM
(
    SELECT
        finding, frame, host, capture, pod, is_estimate, title, evidence,
        ifNull(lost_seconds, 0) AS lost,
        ifNull(lost_share, 0) AS share
    FROM gpuobs FINAL
    WHERE kind = 'finding' AND time > now() - 86400
) AS findings
GROUP BY finding, frame
ORDER BY finding = 'xid-error' DESC, lost_in_all DESC, hosts DESC, finding, frame
LIMIT 20
