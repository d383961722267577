/** Calls a GPU runtime from a JVM that compiles, collects garbage and handles faults meanwhile. */
public class Managed {
    static native void useGpu();

    static void work() {
        for (int lap = 0; lap < 20000; lap++) {
            String text = lap % 5000 == 4999 ? null : "lap " + lap;
            try {
                if (text.length() > 0 && lap % 200 == 0)
                    useGpu();
            } catch (NullPointerException expected) {
                System.gc();
            }
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.load(arguments[0]);
        Thread[] threads = new Thread[4];
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(Managed::work);
            threads[i].start();
        }
        for (Thread thread : threads)
            thread.join();
        System.out.println("ok");
    }
}
